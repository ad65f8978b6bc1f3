"""The classifier's mathematics on plain arrays: its loss, Newton steps and evidence."""
