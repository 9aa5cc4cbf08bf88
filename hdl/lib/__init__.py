"""Pipeline helpers, arithmetic and memories that depend on no learner."""
