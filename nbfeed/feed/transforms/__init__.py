"""Row transforms, which make new rows of a feed's rows before they are put into batches."""
