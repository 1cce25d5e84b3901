"""Show and change the policy, the rules, rulings and customers."""
