"""One file for each observable: its parameters, relation, noise, selection and mock draw."""
