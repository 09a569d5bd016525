"""Turns a node's journals into its trace, while the job runs."""
