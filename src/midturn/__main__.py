from midturn.cli import main

main()
