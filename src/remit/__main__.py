from remit.apps.cli import main

main()
