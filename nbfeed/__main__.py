from nbfeed.cli import main

main(prog_name="nbfeed")
