// One work-item for each element of a tensor, or for each four along its innermost axis. BODY is generated.

KERNEL {
  const uint item = get_global_id(0);
  const uint across = divide_up(INNER, LANES);
  const int outer = item / across;
  const int inner = (item - outer * across) * LANES;
  if (outer >= OUTER) return;
  const int lanes = INNER - inner;
  BODY
}
