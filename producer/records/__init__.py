"""What an operator does with the kept records: find, explain, preview, report, export, erase."""
