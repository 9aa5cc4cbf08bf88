"""Table 1 of Auer, Burgsteiner and Maass: accuracy and its stated standard error, in percent."""

_COLUMNS = "paper_mode", "madaline", "mlp", "tree", "svm"
_ROWS = {
    "BC": ((96.94, 0.20), (96.28, 0.44), (96.50, 0.19), (95.46, 0.53), (96.87, 0.16)),
    "CH": ((97.25, 0.23), (97.96, 0.18), (99.27, 0.10), (99.40, 0.07), (99.43, 0.08)),
    "CR": ((71.73, 0.82), (70.51, 0.99), (73.12, 0.76), (72.72, 0.89), (75.45, 0.75)),
    "DI": ((73.66, 1.03), (73.37, 1.38), (76.77, 0.60), (73.74, 0.79), (77.32, 0.55)),
    "HD": ((80.02, 1.19), (78.82, 1.25), (82.09, 1.08), (76.25, 2.22), (80.78, 1.19)),
    "IO": ((84.78, 1.57), (86.52, 1.23), (89.37, 0.80), (89.74, 0.74), (91.20, 0.53)),
    "SI": ((95.72, 0.21), (95.73, 0.33), (96.23, 0.27), (98.67, 0.21), (93.92, 0.16)),
    "SN": ((74.04, 2.96), (78.85, 3.16), (81.63, 1.24), (73.32, 1.90), (84.52, 1.08)),
}

ACCURACIES, STANDARD_ERRORS = (
    {
        column: {
            name: round(row[column_index][value_index] / 100, 4) for name, row in _ROWS.items()
        }
        for column_index, column in enumerate(_COLUMNS)
    }
    for value_index in (0, 1)
)
"""As fractions, keyed by the names in `table1.COLUMNS` and then by data set."""
