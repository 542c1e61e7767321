"""The ledger of reviews: what is asked, which answerer has which row, and what was read or corrected."""
