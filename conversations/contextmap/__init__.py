"""The context map: what each strategy would send at a turn, beside what the bot really sent."""
