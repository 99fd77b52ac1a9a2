"""From files to blocks of intact records, with their schema, their index and their damage."""
