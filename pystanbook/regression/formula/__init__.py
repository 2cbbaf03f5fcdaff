"""R's formulas: parsing, evaluation on a DataFrame, and design matrices."""
