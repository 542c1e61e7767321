"""Measuring retrieval and answers on a set of questions, and making such sets. All of it works over HTTP."""
