"""From the columns of any table to questions: which column is what, and what its cells say."""
