"""DICOM. pydicom parses and decodes; grouping, sorting and geometry are done here."""
