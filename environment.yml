name: weightbook
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[lab]
