"""The CosmoSIS stages. This package alone knows the names and units in the data block."""
