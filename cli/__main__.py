from smsfilter.cli.main import main

main()
