# Everything runs in the environment ENV, which is made on first use.
ENV ?= .env
RUN = PATH="$(abspath $(ENV))/bin:$$PATH" OMP_NUM_THREADS=1

.PHONY: demo test lint environment

demo: output/demo_report
	$(RUN) spt-des summary output/demo.txt --truth mocks/demo/truth.ini

output/demo_report: | environment
	$(RUN) cosmosis ini/demo.ini
	$(RUN) spt-des report output/demo.txt

test: environment
	$(RUN) pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: environment
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

environment: $(ENV)/installed

$(ENV)/installed: pyproject.toml environment.yml
	sh tools/create-environment.sh "$(abspath $(ENV))"
	touch $@
