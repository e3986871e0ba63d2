"""An executable workbook on network weights. Import a study, such as `from weightbook import nca`."""
