"""Finite Markov decision processes, such as the study of when to expel an attacker."""
