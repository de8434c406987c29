name: segfcm
display_name: segfcm
categories: [Segmentation, IO]
contributions:
  commands:
    - id: segfcm.read
      title: Open an image or a result with segfcm
      python_name: segfcm.plugin.reader:get_reader
    - id: segfcm.panel
      title: Segment by fuzzy c-means
      python_name: segfcm.plugin.panel:Panel
  readers:
    - command: segfcm.read
      # DICOM files often have no extension, so the reader looks at the content.
      filename_patterns: ["*"]
      accepts_directories: true
  widgets:
    - command: segfcm.panel
      display_name: Segment
