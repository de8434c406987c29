"""Reading a BIDS study as a batch, and writing the results as a BIDS derivative data set."""
