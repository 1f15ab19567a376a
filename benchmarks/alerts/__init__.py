"""False pages, time to alert and time to clear of the alert rules, beside common detectors."""
