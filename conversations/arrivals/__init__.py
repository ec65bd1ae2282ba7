"""What each app sends: what arrived, what was understood, and what was ignored or incomplete."""
