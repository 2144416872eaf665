from jitmem.cli import main

main()
