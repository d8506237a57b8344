package llap;

import java.util.Collections;
import java.util.List;
import java.util.Properties;
import org.apache.hadoop.hive.ql.exec.MapredContext;
import org.apache.hadoop.hive.ql.exec.UDAF;
import org.apache.hadoop.hive.ql.udf.generic.*;
import org.apache.hadoop.hive.ql.udf.generic.GenericUDAFEvaluator.AggregationBuffer;
import org.apache.hadoop.hive.ql.udf.generic.GenericUDAFEvaluator.Mode;
import org.apache.hadoop.hive.serde2.lazybinary.LazyBinarySerDe;
import org.apache.hadoop.hive.serde2.objectinspector.*;
import org.apache.hadoop.hive.serde2.objectinspector.primitive.PrimitiveObjectInspectorFactory;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfo;
import org.apache.hadoop.hive.serde2.typeinfo.TypeInfoFactory;
import org.apache.hadoop.io.BytesWritable;

/**
 * A UDAF. It always runs as in Hive's usual plan, which is the one that its author has tried: one evaluator
 * makes partial results, LazyBinarySerDe carries them, and another merges them.
 */
final class Aggregate extends Function {
  private final Arguments arguments;
  private final GenericUDAFEvaluator first;
  private final GenericUDAFEvaluator last;
  private final LazyBinarySerDe carrier = new LazyBinarySerDe();
  /** Of a row whose one column is a partial result: before it is carried, and after. */
  private final StructObjectInspector sent;
  private final StructObjectInspector received;
  private final StructField column;

  Aggregate(Class<?> type, Arguments arguments) throws Exception {
    this.arguments = arguments;
    first = evaluator(type);
    ObjectInspector partial = first.init(Mode.PARTIAL1, arguments.inspectors);
    sent = ObjectInspectorFactory.getStandardStructObjectInspector(
        Collections.singletonList("partial"), Collections.singletonList(partial));
    Properties properties = new Properties();
    properties.setProperty("columns", "partial");
    properties.setProperty("columns.types", partial.getTypeName());
    TableFormat.initialize(carrier, new org.apache.hadoop.conf.Configuration(false), properties);
    received = (StructObjectInspector) carrier.getObjectInspector();
    column = received.getAllStructFieldRefs().get(0);
    last = evaluator(type);
    result = last.init(Mode.FINAL, new ObjectInspector[] {column.getFieldObjectInspector()});
  }

  private GenericUDAFEvaluator evaluator(Class<?> type) throws Exception {
    Object function = Worker.create(type);
    GenericUDAFResolver resolver =
        function instanceof UDAF ? new GenericUDAFBridge((UDAF) function) : (GenericUDAFResolver) function;
    GenericUDAFParameterInfo call = new SimpleGenericUDAFParameterInfo(arguments.inspectors, false, false, false);
    GenericUDAFEvaluator evaluator = resolver instanceof GenericUDAFResolver2
        ? ((GenericUDAFResolver2) resolver).getEvaluator(call)
        : resolver.getEvaluator(call.getParameters());
    MapredContext context = contextFor(evaluator, GenericUDAFEvaluator.class);
    if (context != null) {
      evaluator.configure(context);
    }
    return evaluator;
  }

  @Override
  void apply(Wire wire) throws Exception {
    boolean isFinal = wire.number() != 0;
    List<TypeInfo> inputs = arguments.inputTypes;
    TypeInfo row = TypeInfoFactory.getStructTypeInfo(arguments.names(inputs.size()), inputs);
    ArrayReader rows = new ArrayReader(wire, TypeInfoFactory.getListTypeInfo(row));
    ArrayReader partials = new ArrayReader(wire, TypeInfoFactory.getListTypeInfo(TypeInfoFactory.binaryTypeInfo));
    ArrayWriter results =
        new ArrayWriter(isFinal ? result : PrimitiveObjectInspectorFactory.writableBinaryObjectInspector);
    for (int group = 0; group < rows.length; group++) {
      if (!isFinal) {
        results.add(partial(rows, group));
        continue;
      }
      AggregationBuffer state = last.getNewAggregationBuffer();
      List<?> earlier = (List<?>) partials.get(group);
      for (Object partial : earlier) {
        merge(state, (BytesWritable) partial);
      }
      if (earlier.isEmpty() || rows.offset(group + 1) > rows.offset(group)) {
        // The state may go on pointing into these bytes, and the SerDe uses its own again.
        merge(state, new BytesWritable(partial(rows, group).copyBytes()));
      }
      results.add(last.evaluate(state));
    }
    results.moveTo(wire.begin(Wire.VALUE)).end();
  }

  private BytesWritable partial(ArrayReader rows, int group) throws Exception {
    AggregationBuffer state = first.getNewAggregationBuffer();
    List<ArrayReader> arrays = rows.children.get(0).children;
    for (int row = rows.offset(group), end = rows.offset(group + 1); row < end; row++) {
      first.aggregate(state, arguments.at(arrays, row));
    }
    return (BytesWritable) carrier.serialize(new Object[] {first.evaluate(state)}, sent);
  }

  private void merge(AggregationBuffer state, BytesWritable partial) throws Exception {
    last.aggregate(state, new Object[] {received.getStructFieldData(carrier.deserialize(partial), column)});
  }

  @Override
  void close() throws Exception {
    first.close();
    last.close();
  }
}
