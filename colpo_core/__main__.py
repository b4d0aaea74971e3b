from colpo_core.cli.main import main

main()
