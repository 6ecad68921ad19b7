from sclre.cli import main

main(prog_name="sclre")
