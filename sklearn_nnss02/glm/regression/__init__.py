"""The regressor's mathematics on plain arrays: least squares first, then maps and tests."""
