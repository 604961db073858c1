"""One file for each kind of measurement. See `likelihood.observable` for what each provides."""
