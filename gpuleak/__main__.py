from gpuleak.cli.main import main

main()
