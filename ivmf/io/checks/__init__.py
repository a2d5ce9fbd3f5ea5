"""The checks on a reading. Names may propose one, and these decide whether it stands.

Each stage calls them on its result, so they hold alike for the default reading and for a remedy,
which `remedies` tries before it is printed.

=============  ===============================================================================
`marks`        Each `<`, `ND` or flag ends as a bound, unless the user left it out by name.
`repeats`      Lines become replicates only if no column tells their samples apart.
`limits`       A limit lies at the edge of the measured values, on the side that was chosen.
`piles`        Many values at their limit are non-detects. Other piles are pointed out.
`orientation`  Columns are analytes, each once; in a transposed file, they are samples.
`summaries`    A row that is skipped stands outside the data, or is a statistic of it.
`blocks`       A file holds one table, in which each row's cells are in their own columns.
=============  ===============================================================================
"""
