package penstock.client;

import com.google.protobuf.Message;
import java.util.List;
import java.util.regex.Pattern;

/** Replaces lone surrogates. Protobuf would send each as "?", which cuts a path short. */
final class Text {
  // A pair counts as one code point, outside this range.
  private static final Pattern LONE_SURROGATE = Pattern.compile("[\\uD800-\\uDFFF]");

  private Text() {}

  /** Mends every string in a message, however deep. */
  @SuppressWarnings("unchecked")
  static <T> T wellFormed(T value) {
    if (value instanceof String text) {
      return (T) LONE_SURROGATE.matcher(text).replaceAll("\uFFFD");
    }
    if (value instanceof List<?> items) {
      return (T) items.stream().map(Text::wellFormed).toList();
    }
    if (value instanceof Message message) {
      Message.Builder mended = message.newBuilderForType();
      message.getAllFields().forEach((field, item) -> mended.setField(field, wellFormed(item)));
      return (T) mended.build();
    }
    return value;
  }
}
