import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileInputStream;
import java.util.Properties;

/** Prints the value of each change event after the word MESSAGE, until standard input is closed. */
public class Record {
    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        settings.load(new FileInputStream(arguments[0]));
        var engine = DebeziumEngine.create(Json.class)
                .using(settings)
                .using((success, message, error) -> System.exit(success ? 0 : 1))
                .notifying(event -> System.out.println("MESSAGE " + event.value()))
                .build();
        new Thread(engine).start();
        System.in.read();
        System.exit(0);
    }
}
