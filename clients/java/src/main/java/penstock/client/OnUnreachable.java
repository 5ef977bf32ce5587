package penstock.client;

/** What {@link Client#check} does when the sidecar is down or misses its deadline. */
public enum OnUnreachable {
  ALLOW,
  REFUSE,
  THROW
}
