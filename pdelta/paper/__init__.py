"""Reproductions of the papers: the p-delta variants and Table 1, and Vlachos's experiments."""
