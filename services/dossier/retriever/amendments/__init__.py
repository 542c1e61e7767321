"""Terms in force: what each document says, how documents are linked, and the dated wordings of each clause."""
