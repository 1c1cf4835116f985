"""From a run's disagreements with a model to a proved patch: evidence, plan, diff, proof."""
