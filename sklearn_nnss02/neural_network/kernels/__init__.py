"""The compiled pieces that training and prediction share."""
