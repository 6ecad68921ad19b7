# micromamba create -f environment.yml && micromamba run -n sclre sclre reproduce
# The dependencies are listed once, in pyproject.toml.
name: sclre
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - -e .
