"""Resources in exact units, what the balance can pay for, and the allocation program."""
