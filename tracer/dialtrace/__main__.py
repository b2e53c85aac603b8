from dialtrace.cli.main import main

main()
