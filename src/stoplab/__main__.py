from stoplab.cli import main

main()
