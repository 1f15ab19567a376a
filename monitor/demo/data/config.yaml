# Will a flight from New York arrive 15 minutes late or more?
models:
  flights_delay:
    task: binary
    reference: reference.csv.gz
    timezone: America/New_York
    window: 3h                # about 150 flights by day
    step: 5m
    outcome_horizon: 1d
    expected_coverage: 0.97   # cancelled flights never get an outcome
    never_alert_on: [temp, humid, wind_speed, precip, pressure, visib]   # weather follows the seasons
