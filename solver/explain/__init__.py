"""Why a Problem has no answer, and what would give it one."""
