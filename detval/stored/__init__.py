"""What users keep: results, evaluator states and challenges. Every release opens what an earlier one wrote."""
