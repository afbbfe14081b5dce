from upshift.cli import main

main()
