# conda-forge has CosmoSIS prebuilt, with MPI. pip adds the rest; see the Makefile.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - cosmosis>=3.25.2,<3.27
  - pip
