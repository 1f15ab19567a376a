"""How RocksDB is set up for the join, whose random keys are nearly all of a large store."""

import rocksdict

_MIB = 1 << 20


def database_options() -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    # Ids are random, so a larger cache of blocks would seldom be hit. Each file's filter and index stay in
    # memory outside the cache, so a new id reads no block and a stored one reads one.
    table.set_block_cache(rocksdict.Cache(16 * _MIB))
    table.set_data_block_index_type(rocksdict.DataBlockIndexType.binary_and_hash())
    table.set_bloom_filter(10, False)
    options = rocksdict.Options(raw_mode=True)
    options.set_block_based_table_factory(table)
    # The last level holds nine tenths of the data. The others are soon rewritten, so they stay plain.
    options.set_compression_per_level([])
    options.set_compression_type(rocksdict.DBCompressionType.none())
    options.set_bottommost_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(32 * _MIB)
    # A third buffer is used only while the disk is behind, and spares a commit the wait for it.
    options.set_max_write_buffer_number(3)
    # With one thread, the newest files would wait behind a long compaction until commits were held up.
    options.set_max_background_jobs(3)
    # Files reach the disk as they are written, or a commit's sync would wait behind a whole one.
    options.set_bytes_per_sync(_MIB)
    # Most lookups are of new ids, and this filter answers them without a search of the write buffer.
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_memtable_whole_key_filtering(True)
    options.set_allow_concurrent_memtable_write(False)
    options.set_keep_log_file_num(2)
    return options
