from neurocomp.cli import main

main()
