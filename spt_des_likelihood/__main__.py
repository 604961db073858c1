from spt_des_likelihood.cli.main import main

if __name__ == "__main__":
    main(prog_name="spt-des")
